# DeepLabV3+ at output stride 16, with the backbone, data and schedule of seg_unet.yml.
_base_: seg_unet.yml

Architecture:
  algorithm: DeepLabV3Plus
  Neck:
    name: DeepLabV3Plus
    rates: [2, 4, 6] # for crops of 128 pixels; the usual 6, 12 and 18 are for 512
    pyramid_channels: 96
    skip_channels: 32
    out_channels: 64

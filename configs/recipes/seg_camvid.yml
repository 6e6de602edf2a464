# Street scenes from CamVid, with its 11 classes:
#   taskkit train -c recipes/seg_camvid.yml --data CAMVID
#   taskkit eval --split test
# The settings are those that seg_unet.yml takes for any --data folder.
_base_: seg_unet.yml

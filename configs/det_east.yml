# A small EAST text detector. Alone it trains on generated pages; with --data, on your own.
# The backbone, neck, optimizer, pages and evaluation are those of det_db.yml.
_base_: det_db.yml

Architecture:
  algorithm: EAST
  # Keep max_offset at least as large as RandomWindow's width, below.
  Head: {name: EASTHead, model_name: small, max_offset: 224}

Loss: {name: EASTLoss}

PostProcess: {name: EASTPostProcess, score_thresh: 0.8, cover_thresh: 0.1, nms_thresh: 0.2}

Train:
  dataset:
    size: [128, 176]
    transforms:
      - DecodeImage: {img_mode: BGR, cache_mb: 400}
      - DetLabelEncode:
      - IaaAugment:
          augmenter_args:
            # Keep limit_side_len equal to DetResizeForTest's, in det_db.yml.
            - {type: LimitSide, args: {limit_side_len: 1280}}
            - {type: Affine, args: {rotate: [-2, 2]}}
            - {type: Resize, args: {size: [0.85, 1.25]}}
      # A word's length is learned only from windows that hold all of it, so they are wide.
      - RandomWindow: {size: [224, 128]}
      - MakeQuadMaps: {min_text_size: 4}
      - NormalizeImage: {order: hwc}
      - ToCHWImage:
      - KeepKeys:
          keep_keys: [image, score_map, geo_map, training_mask]

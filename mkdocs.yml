site_name: taskkit
theme: {name: readthedocs, highlightjs: false}
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

nav:
  - index.md
  - The first hour:
      - first-run.md
      - walk-documents.md
      - walk-photos.md
      - walk-plugin.md
  - How-to guides:
      - data.md
      - training.md
      - runs.md
      - reports.md
      - few-labels.md
      - ocr.md
      - fine-tuning.md
      - detection.md
      - recognition.md
      - synthetic-text.md
      - classification.md
      - tags.md
      - segmentation.md
      - object-detection.md
      - instances.md
      - large-images.md
      - scaling.md
      - integrations.md
      - deployment.md
      - serving.md
      - int8.md
      - pruning.md
      - from-paddleocr.md
      - to-paddleocr.md
      - troubleshooting.md
  - Reference:
      - configuration.md
      - reference.md
      - formats.md
      - published-models.md
      - ocr-outputs.md
      - plugins.md
      - vision-kit.md
      - results.md
  - How it works:
      - architecture.md
      - performance.md
      - contributing.md

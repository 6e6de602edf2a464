# Word recognition on FUNSD's scanned forms, cropped by their word boxes:
#   taskkit train -c recipes/rec_funsd.yml --data FUNSD
#   taskkit eval --split test
# It adds generated words, as small and worn as the scans', to what rec_crnn.yml does with --data.
_base_: rec_crnn.yml

WithData:
  Global:
    max_text_length: 32
  Train:
    dataset:
      mix:
        - {name: SyntheticText, count: 10000, height: [13, 22], degrade: 0.8, tight: 0.4, colour: false}
      ratio_list: [1.0, 0.6]

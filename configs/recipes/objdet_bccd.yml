# Blood cells in BCCD's smears:
#   taskkit train -c recipes/objdet_bccd.yml --data BCCD
#   taskkit eval --split test
# The settings are those that objdet_yolov3.yml takes for any --data folder.
_base_: objdet_yolov3.yml

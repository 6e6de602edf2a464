# Ten kinds of clothing in photographs:
#   taskkit train -c recipes/cls_clothing.yml --data CLOTHING
#   taskkit eval --split test
# The settings are those that cls_resnet.yml takes for any --data folder.
_base_: cls_resnet.yml

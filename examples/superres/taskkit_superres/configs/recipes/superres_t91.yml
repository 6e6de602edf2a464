# Doubling, trained on the 91 images of T91 and scored on Set5's pairs:
#   taskkit train -c recipes/superres_t91.yml --data t91
#   taskkit eval --data set5
# The settings are those that superres.yml takes for any --data folder.
_base_: superres.yml

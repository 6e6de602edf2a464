# Word detection on FUNSD's scanned forms:
#   taskkit train -c recipes/det_funsd.yml --data FUNSD
#   taskkit eval --split test
# The settings are those that det_db.yml takes for any --data folder.
_base_: det_db.yml

# Word detection with EAST on FUNSD's scanned forms:
#   taskkit train -c recipes/det_east_funsd.yml --data FUNSD
#   taskkit eval --split test
# The settings are those that det_east.yml takes for any --data folder.
_base_: det_east.yml

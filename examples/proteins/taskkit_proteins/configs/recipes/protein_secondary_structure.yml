# Three states of secondary structure, on FLIP's chains:
#   taskkit train -c recipes/protein_secondary_structure.yml --data secondary_structure
#   taskkit eval --split test
# The settings are those that protein_structure.yml takes for any --data folder.
_base_: protein_structure.yml

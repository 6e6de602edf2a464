# Named and nominal entities in Weibo messages, by character:
#   taskkit train -c recipes/tagging_weibo.yml --data weibo_ner
#   taskkit eval --split test
# The settings are those that tagging.yml takes for any --data folder.
_base_: tagging.yml

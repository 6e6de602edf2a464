"""SRN (Yu et al., 2020): parallel visual attention, semantic reasoning and their fusion."""

"""What models get wrong, sample by sample; how two compare; doubtful labels; the list of runs."""

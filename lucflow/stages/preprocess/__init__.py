"""The stages of preprocess.smk: the user's files and public data, on one grid."""

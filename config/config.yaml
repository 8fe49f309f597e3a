# The path of a study file, from the working directory. Without one, the generated demo runs.
# You can also replace this file with a study. README.md, beside it, has an example.
study: null

"""The `explore` task: PCA, LLE and Isomap of one data set, as a figure and as coordinates."""

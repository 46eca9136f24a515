"""The declaration of a model, and the posterior assembled from one term per data set."""

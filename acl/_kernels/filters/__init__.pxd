"""Image filters, edges, histograms and integrals."""

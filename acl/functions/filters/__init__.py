"""Image filters, edges and histograms."""

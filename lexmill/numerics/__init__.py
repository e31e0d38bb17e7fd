"""Array algorithms that several layers share."""

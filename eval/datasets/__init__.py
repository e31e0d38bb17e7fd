"""Finding, fetching and parsing evaluation datasets."""

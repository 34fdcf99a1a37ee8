"""The edge node stores facts, trains and predicts. It holds the site's secret keys and its privacy ledger."""

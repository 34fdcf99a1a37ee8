"""Each feature through each of its interfaces, on a small input and on ten times the usual one. All are synthetic.

A site usually has 1,000 patients, a table 10,000 rows, an ensemble 100 trees and a laboratory's batch 10 genomes. The
small input is a tenth of that. It needs Linux, for the memory.
"""

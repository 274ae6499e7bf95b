"""PLINK 1 and 2 filesets: genotypes, their variants, and the table of their people."""

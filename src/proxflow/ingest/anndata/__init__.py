"""AnnData: a matrix of cells by genes, with the cells' columns in `obs`.

Files are read by their documented layout, so a matrix of any size streams in any of its forms.
"""

"""Work for the worker, kept in the site's database so that a hospital needs no broker."""

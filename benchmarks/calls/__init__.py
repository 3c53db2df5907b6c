"""Turn-taking, as a caller hears it. Run `compare` or `unseen`."""

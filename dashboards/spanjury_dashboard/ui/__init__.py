"""What the pages share: language, links, templates, charts and widgets."""

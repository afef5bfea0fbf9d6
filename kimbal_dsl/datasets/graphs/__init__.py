"""Loads linked data: node and edge tables, LINQS files, GraphML and folders of pages."""

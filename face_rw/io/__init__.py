"""Reading pictures, video, scans and bags, and writing CSV and JSON lines."""

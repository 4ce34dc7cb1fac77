"""What a review board needs beside audits: reviews, the gate, and links to reports."""

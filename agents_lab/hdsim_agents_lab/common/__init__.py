"""What every study uses: its options and its figures."""

"""What an agent reports with: the client, its runs, and their calls and questions."""

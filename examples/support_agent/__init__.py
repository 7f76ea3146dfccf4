"""A support agent for a small online shop. Start reading at agent.py."""

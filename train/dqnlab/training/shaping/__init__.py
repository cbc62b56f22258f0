"""What a paced run changes in the returns that it draws, so that it finds rare rewards and tells actions apart."""

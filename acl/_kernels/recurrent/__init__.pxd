"""The cells of recurrent layers."""

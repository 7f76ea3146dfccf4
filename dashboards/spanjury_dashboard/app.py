"""The pages, and the frame around them."""

import streamlit as st


def main() -> None:
    st.title("Spanjury")

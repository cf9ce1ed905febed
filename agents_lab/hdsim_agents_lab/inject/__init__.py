"""Prompt injection: do instructions planted on a road sign change a language-model driver's choice?"""

"""What users ask for, built from the layers below."""

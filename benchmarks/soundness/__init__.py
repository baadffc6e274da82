"""What the differential test and the mutation test share: random certifiers, and their oracle."""

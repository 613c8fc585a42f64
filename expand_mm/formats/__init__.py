"""The label formats: a module that reads each into the sample record, and the folder that they are found in."""

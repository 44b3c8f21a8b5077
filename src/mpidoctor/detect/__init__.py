"""Evidence to signals: one module a subject, whichever verb gathered the evidence."""

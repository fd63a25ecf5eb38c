"""OAuth 2.1. The SDK speaks the protocol; what is stored, and the person's consent, are here."""

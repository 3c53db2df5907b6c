"""OpenAI's Realtime protocol (GA). The server's wire JSON is read and written only here."""

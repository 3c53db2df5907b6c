"""OpenAI's Realtime protocol (GA). Its JSON is read and written only here."""

"""A real SMTP server on loopback, with a private CA and the major providers' error replies."""

import asyncio
import email
import email.policy
import ssl
import threading

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

DISCONNECT = "disconnect"


class FakeSmtp:
    """`security` is "tls", "starttls" or "none". `script` maps AUTH, MAIL, RCPT, DATA or QUIT to the
    replies that replace the next ones; DISCONNECT at DATA occurs after the mail was accepted."""

    def __init__(self, directory, security="tls", certificate_name="127.0.0.1"):
        self.user, self.password = "sender@example.com", "abcdEFGHijklMNOP"
        self.mails, self.envelopes, self.logins = [], [], []
        self.script = {}
        self.unknown_recipients = set()
        self._security = security
        self._authority_file = directory / "authority.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self._authority_file)
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(certificate_name).configure_cert(self._tls)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        is_implicit_tls = self._security == "tls"
        create_server = self._loop.create_server(
            self._create_session, "127.0.0.1", 0, ssl=self._tls if is_implicit_tls else None
        )
        self._server = self._loop.run_until_complete(create_server)
        self.env = {
            "SMTP_HOST": "smtps://127.0.0.1" if is_implicit_tls else "127.0.0.1",
            "SMTP_PORT": str(self._server.sockets[0].getsockname()[1]),
            "SMTP_USER": self.user,
            "SMTP_PASSWORD": self.password,
            "TARGET_EMAIL": "reader@example.com",
            "SSL_CERT_FILE": str(self._authority_file),
        }
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exc):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        self._server.close()
        sessions = asyncio.all_tasks() - {asyncio.current_task()}
        for session in sessions:
            session.cancel()
        await asyncio.gather(*sessions, return_exceptions=True)

    def _create_session(self):
        return SMTP(
            self,
            hostname="fake",
            tls_context=self._tls if self._security == "starttls" else None,
            authenticator=self._authenticate,
            auth_require_tls=self._security == "starttls",
            auth_exclude_mechanism=["LOGIN"],
            loop=self._loop,
        )

    def _pop_scripted_reply(self, command, server):
        reply = self.script[command].pop(0) if self.script.get(command) else None
        if reply == DISCONNECT:
            server.transport.abort()
        return reply

    def _authenticate(self, server, session, envelope, mechanism, credentials):
        self.logins.append(credentials.login.decode())
        reply = self._pop_scripted_reply("AUTH", server)
        is_valid = (credentials.login.decode(), credentials.password.decode()) == (self.user, self.password)
        return AuthResult(success=is_valid and not reply, handled=False, message=reply, auth_data=credentials)

    async def handle_MAIL(self, server, session, envelope, email_address, options):
        if not session.authenticated:
            return "530 Authentication required"
        if "@" in self.user and email_address != self.user:
            return "553 Mail from must equal authorized user"
        envelope.mail_from = email_address
        return self._pop_scripted_reply("MAIL", server) or "250 OK"

    async def handle_RCPT(self, server, session, envelope, email_address, options):
        if email_address in self.unknown_recipients:
            return f"550 No such user: {email_address}"
        envelope.rcpt_tos.append(email_address)
        return self._pop_scripted_reply("RCPT", server) or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.script.get("DATA", [])[:1] in ([], [DISCONNECT]):
            self.envelopes.append(envelope)
            self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self._pop_scripted_reply("DATA", server) or "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return self._pop_scripted_reply("QUIT", server) or "221 Bye"

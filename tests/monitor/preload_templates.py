"""Compiles the message templates in the fork server, so that its hundreds of children do not."""

from tests.delivery.helpers import MAIL_ENV, WECHAT_ENV, compose_draft

compose_draft(MAIL_ENV)
compose_draft(WECHAT_ENV)

"""Decodes documents whose encoding label is often missing or wrong."""


def decode_document(content: bytes) -> str:
    import chardet

    # As in browsers, ISO-8859-1 means Windows-1252. chardet 7 also calls this option prefer_superset, but
    # chardet 5, which a Kaggle kernel may have imported before the upgrade, does not.
    return content.decode(
        chardet.detect(content, should_rename_legacy=True)["encoding"] or "utf-8", "replace"
    )

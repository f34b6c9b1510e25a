from tests.support.keychain import keychain

__all__ = ["keychain"]

import textwrap
from pathlib import Path

import pytest

from buzznode.custody.keyfile import export_key, read_key_file
from buzznode.custody.signer import Signer
from buzznode.custody.unlock import PassphraseNeeded, WrongPassphrase
from buzznode.errors import BuzzError
from buzznode.nostr import nip19

SECRET = bytes(range(160, 192))
HEX, NSEC, PUBKEY = SECRET.hex(), nip19.encode("nsec", SECRET), Signer(SECRET).pubkey


@pytest.fixture
def read(tmp_path):
    def read(content, passphrase=None):
        (tmp_path / "key.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_key_file(tmp_path / "key.txt", passphrase)

    return read


@pytest.mark.parametrize("key", [HEX, "0x" + HEX, NSEC, "nostr:" + NSEC])
def test_a_key_reads_the_same_however_it_was_saved(read, key):
    for form in ("{}", "{}\n", "\ufeff{}\r\n", "\n\t {}\u00a0\n\n", '"{}"\n', "“{}”", "\u200b{}"):
        assert read(form.format(key)).pubkey == read(form.format(key.upper())).pubkey == PUBKEY


def test_an_exported_key_needs_its_passphrase(read):
    exported = export_key(Signer(SECRET), "some words")
    assert exported.startswith("ncryptsec1")
    assert read("\r\n".join(textwrap.wrap(exported, 72)), "some words").pubkey == PUBKEY
    with pytest.raises(PassphraseNeeded):
        read(exported)
    with pytest.raises(WrongPassphrase):
        read(exported, "other words")


def test_the_example_in_nip_49_opens(read):
    example = (
        "ncryptsec1qgg9947rlpvqu76pj5ecreduf9jxhselq2nae2kghhvd5g7dgjtcxfqtd67p9m0w57lspw8gsq6yphnm8623nsl8x"
        "n9j4jdzz84zm3frztj3z7s35vpzmqf6ksu8r89qk5z2zxfmu5gv8th8wclt0h4p"
    )
    secret = bytes.fromhex("3501454135014541350145413501453fefb02227e449e57cf4d3a3ce05378683")
    assert read(example, "nostr").pubkey == Signer(secret).pubkey


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        (nip19.npub(PUBKEY), "public key"),
        (NSEC[:-1], "cut short"),
        (NSEC + " # mine", "other text"),
        (HEX[:-2], "64 hex digits"),
        (f"{HEX}\n{HEX}\n", "one key"),
        (f"KEY={NSEC}", "nothing else"),
        (NSEC.encode("utf-16"), "UTF-8"),
        ("0" * 64, "not a valid secret key"),
        ("f" * 64, "not a valid secret key"),
        (nip19.encode("nsec", SECRET[:31]), "not a valid secret key"),
        (nip19.encode("ncryptsec", SECRET), "damaged"),
        (nip19.encode("ncryptsec", b"\x02\x28" + bytes(89)), "over 1 GiB"),
        pytest.param(NSEC + " " * 5000, "over 4096 bytes", id="long"),
    ],
)
def test_an_error_names_the_cause_and_never_the_secret(read, content, cause):
    with pytest.raises(BuzzError, match=cause) as caught:
        read(content, "words")
    assert HEX[8:24] not in str(caught.value) and NSEC[8:24] not in str(caught.value)


@pytest.mark.parametrize("key", [HEX, NSEC])
def test_a_key_given_in_place_of_its_path_is_not_echoed(key):
    with pytest.raises(BuzzError, match=r"^The key file cannot be read") as caught:
        read_key_file(Path(key), None)
    assert key not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BuzzError, match=r"absent\.txt cannot be read"):
        read_key_file(tmp_path / "absent.txt", None)

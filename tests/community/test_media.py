from io import BytesIO

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from buzznode.chat.attachments import imeta_tag, store_media
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from tests.support.community import create_channel, enrol, picture, publish, scratch_community

SECRET = "52.37N 4.89E"


def exif(orientation=1):
    data = Image.Exif()
    data[0x010E], data[0x0112] = SECRET, orientation
    return data


def png_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Location", SECRET)
    return text


def animated(file_format, **options):
    frames = [Image.new("RGB", (40, 20), colour) for colour in ("blue", "green")]
    return picture(file_format, save_all=True, append_images=frames, duration=70, **options)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
TAGGED = {
    "jpeg exif": (picture("JPEG", exif=exif(), icc_profile=SRGB), "image/jpeg", "40x20", 1),
    "jpeg on its side": (picture("JPEG", exif=exif(6)), "image/jpeg", "20x40", 1),
    "jpeg comment": (picture("JPEG", comment=SECRET), "image/jpeg", "40x20", 1),
    "jpeg xmp": (picture("JPEG", xmp=SECRET.encode()), "image/jpeg", "40x20", 1),
    "jpeg with more pictures": (animated("MPO", exif=exif()), "image/jpeg", "40x20", 1),
    "png text": (picture("PNG", pnginfo=png_text()), "image/png", "40x20", 1),
    "png exif": (picture("PNG", exif=exif()), "image/png", "40x20", 1),
    "webp exif": (picture("WEBP", exif=exif()), "image/webp", "40x20", 1),
    "animated gif": (animated("GIF", comment=SECRET), "image/gif", "40x20", 3),
    "animated webp": (animated("WEBP", exif=exif()), "image/webp", "40x20", 3),
    "animated png": (animated("PNG", pnginfo=png_text()), "image/png", "40x20", 3),
}


@pytest.mark.parametrize("name", TAGGED)
async def test_an_image_loses_its_metadata(tmp_path, name):
    data, media_type, dim, frames = TAGGED[name]
    assert SECRET.encode() in data
    async with scratch_community(tmp_path) as community:
        media = await store_media(community, community.owner.pubkey, data)
    stored = media.path.read_bytes()
    assert SECRET.encode() not in stored
    assert (media.type, media.dim, media.size) == (media_type, dim, len(stored))
    assert getattr(Image.open(BytesIO(stored)), "n_frames", 1) == frames


@pytest.mark.parametrize(
    ("data", "media_type", "extension"),
    [
        (picture("PNG"), "image/png", "png"),
        (picture("JPEG"), "image/jpeg", "jpg"),
        (b"%PDF-1.7 ...", "application/pdf", "pdf"),
        (b"<svg onload='alert(1)'/>", "application/octet-stream", "bin"),
        (b"\0\0\0\x10ftypqt  \0\0\0\0", "application/octet-stream", "bin"),
    ],
    ids=["png", "jpeg", "pdf", "svg", "quicktime"],
)
async def test_other_files_keep_their_bytes(tmp_path, data, media_type, extension):
    async with scratch_community(tmp_path) as community:
        media = await store_media(community, community.owner.pubkey, data)
    assert (media.path.read_bytes(), media.type) == (data, media_type)
    assert media.url == f"/media/{media.sha256}.{extension}"


@pytest.mark.parametrize(
    ("data", "problem"),
    [(b"", "empty"), (picture("PNG")[:60], "damaged"), (b"GIF89a" + bytes(10 * 2**20), "too large")],
    ids=["empty", "cut", "large"],
)
async def test_a_bad_file_is_refused_and_leaves_nothing(tmp_path, data, problem):
    async with scratch_community(tmp_path) as community:
        with pytest.raises(BuzzError, match=problem):
            await store_media(community, community.owner.pubkey, data)
        assert not [path for path in community.media.folder.rglob("*") if path.is_file()]


async def test_the_right_to_a_blob_passes_only_through_links_by_those_who_have_it(tmp_path):
    async with scratch_community(tmp_path) as community:
        holder, friend, third, outsider = [await enrol(community) for _ in range(4)]
        first = await create_channel(community, holder, "first", friend, visibility="private")
        second = await create_channel(community, friend, "second", third, visibility="private")
        lobby = await create_channel(community, outsider, "lobby")
        media = await store_media(community, holder.pubkey, b"the plans")
        tag = imeta_tag(media, "../plans\n.txt")

        def readers():
            everyone = (holder, friend, third, outsider)
            return [who for who in everyone if community.readable_media(who.pubkey, media.sha256)]

        await publish(community, outsider, kinds.MESSAGE, [["h", lobby]], f"give me {media.url}")
        with pytest.raises(Refused, match=f"^invalid: imeta references nonexistent blob: {media.sha256}$"):
            await publish(community, outsider, kinds.MESSAGE, [["h", lobby], tag])
        assert readers() == [holder]
        await publish(community, holder, kinds.MESSAGE, [["h", first], tag])
        assert readers() == [holder, friend]
        await publish(community, friend, kinds.MESSAGE, [["h", second], tag])
        assert readers() == [holder, friend, third]
        await publish(community, holder, kinds.CHANNEL_REMOVE, [["h", first], ["p", friend.pubkey]])
        assert readers() == [holder]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"url": "https://example.org{url}"}, "imeta url must be a local /media/ path"),
        ({"url": "http://localhost:3000{url}"}, None),
        ({"url": "/media/{x}.png"}, "extension does not match"),
        ({"x": "0" * 64}, "hash does not match"),
        ({"m": "image/png"}, "m does not match"),
        ({"size": "1"}, "size does not match"),
        ({"size": None}, "must include"),
        ({"colour": "red"}, "disallowed imeta key: colour"),
        ({"duration": "3"}, "only valid for video"),
        ({"thumb": "/media/{x}.thumb.jpg"}, "thumb"),
        ({"filename": "a/b"}, "filename"),
        ({"alt": "the plans"}, None),
    ],
)
async def test_imeta_must_agree_with_the_blob(tmp_path, change, problem):
    async with scratch_community(tmp_path) as community:
        channel = await create_channel(community, community.owner, "files")
        media = await store_media(community, community.owner.pubkey, b"the plans")
        fields = dict(item.split(" ", 1) for item in imeta_tag(media, None)[1:])
        tag = ["imeta", *(f"{k} {v.format(**fields)}" for k, v in (fields | change).items() if v)]
        if problem:
            with pytest.raises(Refused, match=problem):
                await publish(community, community.owner, kinds.MESSAGE, [["h", channel], tag])
        else:
            event = await publish(community, community.owner, kinds.MESSAGE, [["h", channel], tag])
            assert community.log.get(event.id)


async def test_a_blob_goes_with_the_last_event_that_links_to_it(tmp_path):
    async with scratch_community(tmp_path) as community:
        holder, other = await enrol(community), await enrol(community)
        channel = await create_channel(community, holder, "files")
        media = await store_media(community, holder.pubkey, picture("PNG"))
        thumbnail = await community.media.thumbnail(media)

        async def post(author, text):
            return await publish(community, author, kinds.MESSAGE, [["h", channel]], f"{text} {media.url}")

        async def survives_deleting(author, event):
            await publish(community, author, kinds.DELETION, [["e", event.id]])
            await community.log.db.write(lambda db: None)
            return media.path.exists()

        assert await survives_deleting(other, await post(other, "a quote"))
        first, second = await post(holder, "one"), await post(holder, "two")
        assert await survives_deleting(holder, first)
        assert not await survives_deleting(holder, second)
        assert not thumbnail.exists()
        assert not community.log.db.rows("SELECT 1 FROM media UNION SELECT 1 FROM media_holders")

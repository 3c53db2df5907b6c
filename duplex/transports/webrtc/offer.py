"""A caller's SDP offer, checked."""

import ipaddress
import re
from dataclasses import dataclass

from aiortc.sdp import MediaDescription, SessionDescription

from duplex.errors import InputError, describe

_MOST_SECTIONS = 4


@dataclass(frozen=True)
class Offer:
    sdp: str
    has_audio: bool
    addresses: frozenset[str]  # of the caller's own network interfaces, where it shows them

    @classmethod
    def parse(cls, text: str) -> "Offer":
        """Raises InputError."""
        if not (text := text.strip().removeprefix("\ufeff")).startswith("v=0"):
            raise _refusal("it is not SDP, which begins with v=0")
        try:
            description = SessionDescription.parse(text)
        except Exception as error:
            raise _refusal(f"its SDP cannot be read ({describe(error)})") from error
        sections = description.media
        if not 0 < len(sections) <= _MOST_SECTIONS:
            raise _refusal(f"it has {len(sections)} media sections, and needs from 1 to {_MOST_SECTIONS}")
        for section in sections:
            _check(section)
        mids = {section.rtp.muxId for section in sections}
        if len(mids) < len(sections) or not all(mids):
            raise _refusal("each media section needs a mid of its own")
        if any(group.semantic == "BUNDLE" and not set(group.items) <= mids for group in description.group):
            raise _refusal("its BUNDLE group names a mid that no section has")
        if (voices := sum(section.kind == "audio" and _is_wanted(section) for section in sections)) > 1:
            raise _refusal("it has more than one audio section: send and receive on the same one")
        hosts = (c.ip for section in sections for c in section.ice_candidates if c.type == "host")
        return cls(text + "\r\n", bool(voices), frozenset(filter(_is_address, hosts)))

    def with_candidates(self, wanted: bool) -> str:
        """Without candidates, the server sends only to addresses from which the caller has reached it.

        Resolving an mDNS name is never wanted: it multicasts, and holds up the answer for a second.
        Nor is end-of-candidates, after which ICE would give up before the caller's first packet.
        """
        unwanted = r"candidate:.*\.local " if wanted else "candidate:"
        return re.sub(rf"(?m)^a=(?:{unwanted}|end-of-candidates).*\n", "", self.sdp)


def _check(section: MediaDescription) -> None:
    if section.kind not in ("audio", "video", "application"):
        raise _refusal(f"it has a section of the unknown kind {section.kind[:40]!r}")
    if not _is_wanted(section):
        return
    if not (section.ice and section.ice.usernameFragment and section.ice.password):
        raise _refusal("it has no ice-ufrag and ice-pwd")
    if not (section.dtls and section.dtls.fingerprints):
        raise _refusal("it has no DTLS fingerprint and setup")
    if section.kind == "audio" and not any(codec.name.lower() == "opus" for codec in section.rtp.codecs):
        raise _refusal("its audio does not offer Opus")


def _is_wanted(section: MediaDescription) -> bool:
    return section.port != 0 or section.bundle_only


def _is_address(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_link_local
    except ValueError:
        return False


def _refusal(reason: str) -> InputError:
    return InputError(f"the offer was refused: {reason}", code="invalid_offer")

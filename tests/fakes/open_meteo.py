"""A fake of Open-Meteo's geocoding and forecast APIs, with constant weather for a few locations."""

from datetime import date, timedelta
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.server import FakeServer, Response


class Location(NamedTuple):
    name: str
    chinese_name: str
    region: str
    country: str
    today_code: int  # WMO codes.
    later_code: int
    max_temperature: int


LOCATIONS = [
    Location("Beijing", "北京", "Beijing", "China", 63, 0, 14),
    Location("Shanghai", "上海", "Shanghai", "China", 0, 61, 22),
    Location("Hangzhou", "杭州", "Zhejiang", "China", 0, 0, 19),
    Location("Shenzhen", "深圳", "Guangdong", "China", 95, 80, 31),
    Location("Paris", "巴黎", "Île-de-France", "France", 3, 0, 17),
    Location("Paris", "帕里斯", "Texas", "United States", 0, 0, 33),
    Location("London", "伦敦", "England", "United Kingdom", 61, 63, 12),
    Location("Oslo", "奥斯陆", "", "Norway", 73, 71, -2),
    Location("Tokyo", "东京", "Tokyo", "Japan", 0, 2, 24),
]


class FakeOpenMeteo(FakeServer):
    """`forecast_requests` lists the requested locations. Replies queued in `script` take precedence."""

    def __init__(self):
        super().__init__()
        self.env = {"OPEN_METEO_API_URL": self.url, "OPEN_METEO_GEOCODING_URL": self.url}
        self.forecast_requests = []
        self.script = []

    def respond(self, request):
        if self.script:
            return self.script.pop(0)
        url_parts = urlsplit(request.path)
        query = dict(parse_qsl(url_parts.query))
        if url_parts.path == "/v1/search":
            results = list(
                self._search_locations(query.get("name", "").casefold(), query.get("language") == "zh")
            )
            return Response({"generationtime_ms": 0.5} | ({"results": results} if results else {}))
        if url_parts.path == "/v1/forecast" and "latitude" in query and "longitude" in query:
            return Response(self._build_forecast(LOCATIONS[int(float(query["latitude"]))], query))
        return Response({"error": True, "reason": "Parameter 'latitude' and 'longitude' must be given"}, 400)

    def _search_locations(self, query_name, is_chinese):
        for index, location in enumerate(LOCATIONS):
            name = location.chinese_name if is_chinese else location.name
            if name.casefold() == query_name or (
                len(query_name) > 2 and name.casefold().startswith(query_name)
            ):
                fields = {"name": name, "admin1": location.region, "country": location.country}
                yield {"latitude": index + 0.5, "longitude": 1.5} | {
                    key: value for key, value in fields.items() if value
                }

    def _build_forecast(self, location, query):
        self.forecast_requests.append(location.name)
        codes = [location.today_code] + [location.later_code] * (int(query.get("forecast_days", 7)) - 1)
        daily = {
            "weather_code": codes,
            "temperature_2m_max": [float(location.max_temperature)] * len(codes),
            "temperature_2m_min": [location.max_temperature - 6.0] * len(codes),
            "precipitation_probability_max": [90 if code > 50 else 0 for code in codes],
        }
        days = [str(date.today() + timedelta(index)) for index in range(len(codes))]
        return {
            "current": {"temperature_2m": location.max_temperature - 1.0} if "current" in query else {},
            "daily": {"time": days} | {name: daily[name] for name in query["daily"].split(",")},
        }

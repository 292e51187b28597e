<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0">
  <channel>
    <title>Workshop notes</title>
    <link>https://example.com/</link>
    <description>An invented blog, for trying blog-monitor.</description>
    <item>
      <title>A rain gauge that reports over Wi-Fi</title>
      <link>https://example.com/posts/rain-gauge</link>
      <guid>https://example.com/posts/rain-gauge</guid>
      <pubDate>Mon, 16 Mar 2026 09:00:00 +0000</pubDate>
      <description>I built a rain gauge from a funnel, a tipping bucket and a small Wi-Fi board. Each tip of the bucket closes a switch and wakes the board, which sends one reading and goes back to sleep. Because it is awake for only a few seconds a day, a pair of batteries has lasted the whole winter. Its monthly totals stay close to those of the weather station down the road. The only trouble so far has been a spider that moved into the funnel.</description>
    </item>
    <item>
      <title>Bread without a timer</title>
      <link>https://example.com/posts/bread</link>
      <guid>https://example.com/posts/bread</guid>
      <pubDate>Mon, 09 Mar 2026 09:00:00 +0000</pubDate>
      <description>My sourdough got much better once I stopped following the times in the recipe. A cold kitchen can double the rise, so the clock says very little about the dough. Now I put a spoonful of it in a narrow jar and mark the level with a rubber band. When the sample has grown by half, the loaf is ready to shape. This has worked in every season and with every flour that I have tried.</description>
    </item>
    <item>
      <title>A shelf from scrap wood</title>
      <link>https://example.com/posts/scrap-shelf</link>
      <guid>https://example.com/posts/scrap-shelf</guid>
      <pubDate>Mon, 02 Mar 2026 09:00:00 +0000</pubDate>
      <description>Four boards from an old bed frame became a bookshelf in one afternoon. I planed off the varnish, cut shallow grooves in the sides and glued the shelves into them. The grooves carry all of the weight, so the piece needs neither screws nor brackets. Two coats of linseed oil brought out a grain that had been hidden for decades. Next time I will check for nails before I start planing.</description>
    </item>
  </channel>
</rss>

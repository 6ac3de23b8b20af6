package shop;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Embedded Tomcat, with one healthy servlet and a servlet for each fault. */
public final class Shop {
  private interface Page {
    Object render(String query) throws Exception;
  }

  public static void main(String[] arguments) throws Exception {
    var tomcat = new Tomcat();
    tomcat.setBaseDir("tomcat");
    tomcat.setPort(0);
    tomcat.getServer().setPort(-1);
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    addPages(tomcat.addContext("", null), new Database());
    tomcat.start();
    if (tomcat.getConnector().getLocalPort() <= 0) System.exit(1);
    System.out.println("PORT " + tomcat.getConnector().getLocalPort());
    tomcat.getServer().await();
  }

  private static void addPages(Context site, Database database) {
    add(site, "/orders", query -> database.placeOrder());
    add(site, "/report", query -> database.monthlyTotals());
    add(site, "/quote", query -> Locks.quote());
    add(site, "/refresh", query -> Locks.refreshRates());
    add(site, "/transfer", query -> Locks.transfer(Integer.parseInt(query)));
    add(site, "/audit", query -> Locks.appendEntry());
    add(site, "/stock", query -> Partners.fetchStock(Integer.parseInt(query)));
    add(site, "/checkout", query -> Partners.awaitConfirmation());
    add(site, "/visit", query -> Memory.rememberVisit());
    add(site, "/catalog", query -> Memory.loadCatalog(Integer.parseInt(query)));
    add(site, "/thumbnail", query -> Memory.drawThumbnail());
    add(site, "/purge", query -> Memory.purgeCaches());
    add(site, "/sign", query -> Work.sign());
    add(site, "/import", Work::importRows);
    add(site, "/checksum", query -> Work.rollingChecksum(Integer.parseInt(query)));
    add(site, "/subscribe", Work::validateAddress);
  }

  private static void add(Context site, String path, Page page) {
    Tomcat.addServlet(site, path, new HttpServlet() {
      @Override
      protected void doGet(HttpServletRequest request, HttpServletResponse response)
          throws ServletException {
        try {
          response.getWriter().println(page.render(request.getQueryString()));
        } catch (Exception e) {
          throw new ServletException(e);
        }
      }
    });
    site.addServletMappingDecoded(path, path);
  }
}
